"""Has pretrained GPT-2 continue some prompts greedily on the CPU, eagerly and compiled, and compares the texts.

    python -m tilec tools/inductor_text.py

Needs the `transformers` package, which downloads the model.
"""

import sys

import torch
from torch._inductor import config, metrics
from transformers import AutoModelForCausalLM, AutoTokenizer

MODEL = "openai-community/gpt2"
PROMPTS = (
    "The purpose of a compiler is to",
    "In 1969, two astronauts",
    "My favourite recipe for soup begins with",
)
NEW_TOKENS = 40


def main() -> int:
    config.cpu_backend, config.force_disable_caches = "triton", True
    tokenizer, model = AutoTokenizer.from_pretrained(MODEL), AutoModelForCausalLM.from_pretrained(MODEL)

    def continued(prompt: str) -> str:
        inputs = tokenizer(prompt, return_tensors="pt")
        return tokenizer.decode(model.generate(**inputs, max_new_tokens=NEW_TOKENS, do_sample=False)[0])

    expected = [continued(prompt) for prompt in PROMPTS]
    model.forward = torch.compile(model.forward, dynamic=True)
    texts = [continued(prompt) for prompt in PROMPTS]
    for text, eager in zip(texts, expected):
        print(f"same: {text!r}" if text == eager else f"DIFFERENT: {text!r}\n    eager: {eager!r}")
    print(f"{metrics.generated_kernel_count} kernels were generated")
    return int(texts != expected or metrics.generated_kernel_count == 0)


if __name__ == "__main__":
    sys.exit(main())
