"""The activations of a transformer's layers set the peak, with or without LoRA."""

import sys

import torch
from transformers import LlamaConfig, LlamaForCausalLM, Trainer, TrainingArguments

sizes = {"hidden_size": 128, "intermediate_size": 352, "num_attention_heads": 4}
model = LlamaForCausalLM(
    LlamaConfig(vocab_size=4096, num_hidden_layers=4, use_cache=False, **sizes)
)
if "lora" in sys.argv:
    from peft import LoraConfig, get_peft_model

    adapters = LoraConfig(r=16, target_modules=["q_proj", "v_proj"], task_type="CAUSAL_LM")
    model = get_peft_model(model, adapters)
arguments = TrainingArguments(
    "out",
    max_steps=4,
    per_device_train_batch_size=4,
    gradient_accumulation_steps=2,
    gradient_checkpointing=False,
    save_strategy="no",
    report_to=[],
    use_cpu=True,
    disable_tqdm=True,
)
examples = [{"input_ids": row, "labels": row} for row in torch.randint(4096, (64, 128))]
Trainer(model, arguments, train_dataset=examples).train()
