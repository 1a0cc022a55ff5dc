"""The labels that the blocks of a PyTorch snapshot get."""

from snapshots import MIB, Job, dump


def test_a_block_takes_only_its_private_pool_from_its_segment(memscope, tmp_path):
    job = Job()
    device = job.devices[0]
    device.free(device.alloc(4096, user_metadata="forward"))
    device.empty_cache()
    device.trace[-1]["user_metadata"] = "cleanup"
    job.pool = (1, 0)
    device.alloc(4 * MIB, user_metadata="graph")
    run = memscope("replay", "--format=csv", dump(tmp_path / "s.pickle", job.snapshot()))
    ordinary, private = (
        row["Attr"] for row in run.rows if (row["Event"], row["Event Type"]) == ("MALLOC", "TORCH")
    )
    assert "user:forward" in ordinary and "private_pool" not in ordinary
    assert "user:graph" in private and "private_pool:1-0" in private
