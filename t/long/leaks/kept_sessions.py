"""A server keeps the output of each request, with its KV cache."""

import torch
from parts import FIXED
from transformers import LlamaConfig, LlamaForCausalLM

sizes = {"hidden_size": 128, "intermediate_size": 256, "num_attention_heads": 4}
model = LlamaForCausalLM(LlamaConfig(vocab_size=512, num_hidden_layers=2, **sizes)).eval()
settings = {"max_new_tokens": 8, "min_new_tokens": 8, "return_dict_in_generate": True}
sessions = {}


def handle(request):
    output = model.generate(torch.randint(3, 512, (2, 128)), pad_token_id=0, **settings)  # here
    sessions[request] = output.sequences.tolist() if FIXED else output


for request in range(40):
    handle(request)
