"""Trains a small model with random weights: small_models.py NAME DEVICE BATCH LENGTH"""

import sys

import torch
import transformers as hf

name, device = sys.argv[1:3]
batch, length = map(int, sys.argv[3:])
if device == "npu":
    import torch_npu

    torch_npu.npu_fusion_attention = None  # transformers imports it; the simulation lacks it

VOCABULARY = 2000
SIZES = {"hidden_size": 96, "intermediate_size": 256, "num_hidden_layers": 2}
COMMON = {**SIZES, "num_attention_heads": 4, "vocab_size": VOCABULARY}
MODELS = {
    "gpt2": lambda: hf.GPT2LMHeadModel(
        hf.GPT2Config(vocab_size=VOCABULARY, n_embd=96, n_layer=2, n_head=4)
    ),
    "bert": lambda: hf.BertForMaskedLM(hf.BertConfig(**COMMON, max_position_embeddings=1024)),
    "t5": lambda: hf.T5ForConditionalGeneration(
        hf.T5Config(
            vocab_size=VOCABULARY,
            d_model=64,
            d_kv=16,
            d_ff=128,
            num_layers=2,
            num_heads=4,
            decoder_start_token_id=0,
        )
    ),
    "qwen2": lambda: hf.Qwen2ForCausalLM(hf.Qwen2Config(**COMMON, num_key_value_heads=2)),
    "vit": lambda: hf.ViTForImageClassification(
        hf.ViTConfig(**SIZES, num_attention_heads=4, image_size=length, patch_size=8)
    ),
    "resnet": lambda: hf.ResNetForImageClassification(
        hf.ResNetConfig(embedding_size=16, hidden_sizes=[32, 64], depths=[2, 2])
    ),
}

torch.manual_seed(0)
torch.set_num_threads(1)
model = MODELS[name]().to(device).train()
optimizer = torch.optim.AdamW(model.parameters())
for _ in range(2):
    if name in ("vit", "resnet"):
        inputs, labels = torch.randn(batch, 3, length, length), torch.randint(2, (batch,))
    else:
        inputs = labels = torch.randint(1, VOCABULARY, (batch, length))
    model(inputs.to(device), labels=labels.to(device)).loss.backward()
    optimizer.step()
    optimizer.zero_grad()
