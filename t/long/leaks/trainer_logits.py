"""Trainer's evaluation concatenates all logits, which sets the peak."""

from parts import hugging_face_trainer
from transformers import LlamaConfig, LlamaForCausalLM

sizes = {"hidden_size": 128, "intermediate_size": 352, "num_attention_heads": 4}
config = LlamaConfig(vocab_size=4096, num_hidden_layers=4, use_cache=False, **sizes)
batches = {"per_device_train_batch_size": 4, "per_device_eval_batch_size": 4}
schedule = {"max_steps": 8, "gradient_accumulation_steps": 2, "eval_steps": 4, "save_steps": 4}
hugging_face_trainer(LlamaForCausalLM(config), 12, **batches, **schedule).train()  # here
