"""What the jobs share. A job marks the lines that allocate what it keeps with `# here`."""

import sys

FIXED = "fix" in sys.argv
QUIET_LIGHTNING = {
    "logger": False,
    "enable_checkpointing": False,
    "enable_progress_bar": False,
    "enable_model_summary": False,
}


def mlp(*widths):
    from torch import nn

    layers = [part for pair in zip(widths, widths[1:]) for part in (nn.Linear(*pair), nn.GELU())]
    return nn.Sequential(*layers[:-1])


def update(optimizer, loss):
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()


def hugging_face_trainer(model, batches, **settings):
    import torch
    from transformers import Trainer, TrainingArguments

    def examples(count):
        rows = torch.randint(model.config.vocab_size, (count, 128))
        return [{"input_ids": row, "labels": row} for row in rows]

    arguments = TrainingArguments(
        "out", eval_strategy="steps", report_to=[], use_cpu=True, disable_tqdm=True, **settings
    )
    return Trainer(
        model,
        arguments,
        train_dataset=examples(64),
        eval_dataset=examples(batches * arguments.per_device_eval_batch_size),
        compute_metrics=lambda predictions: {},
        preprocess_logits_for_metrics=(lambda logits, _: logits.argmax(-1)) if FIXED else None,
    )
