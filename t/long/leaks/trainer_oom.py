"""The logits of Trainer's evaluation run out of memory."""

import resource

import psutil
from parts import hugging_face_trainer
from transformers import GPT2Config, GPT2LMHeadModel

config = GPT2Config(vocab_size=8192, n_embd=64, n_layer=2, n_head=2, use_cache=False)
batches = {"per_device_train_batch_size": 2, "per_device_eval_batch_size": 2}
schedule = {"max_steps": 12, "eval_steps": 10, "save_strategy": "no"}
trainer = hugging_face_trainer(GPT2LMHeadModel(config), 200, **batches, **schedule)
limit = psutil.Process().memory_info().vms + (800 << 20)
resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
trainer.train()  # here
