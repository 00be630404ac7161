"""A real language model that is small enough to train in a test. It needs PyTorch, and downloads nothing."""

import torch
from tokenizers import ByteLevelBPETokenizer
from transformers import LlamaConfig, LlamaForCausalLM, PreTrainedTokenizerFast

from tests.conftest import ROOT

# It writes a prompt as the table `calls` does.
TEMPLATE = "{% for m in messages %}[{{ m.role }}]\n{{ m.content }}\n\n{% endfor %}<reply>"


def save_tiny_policy(folder, replies):
    """Save a model that at first gives one of the replies at random. Each is one token."""
    bpe = ByteLevelBPETokenizer()
    bpe.train([str(ROOT / "tests/actors/golden/negotiation.txt")], 1500, show_progress=False)
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=bpe._tokenizer, eos_token="</s>", chat_template=TEMPLATE)
    tokenizer.add_tokens(["<reply>", *replies])
    start, end, *answers = tokenizer.convert_tokens_to_ids(["<reply>", "</s>", *replies])
    sizes = {"hidden_size": 64, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 2}
    torch.manual_seed(0)
    model = LlamaForCausalLM(LlamaConfig(vocab_size=len(tokenizer), eos_token_id=end, bos_token_id=None, **sizes))
    embeddings, head, axes = model.model.embed_tokens.weight.data, model.lm_head.weight.data, torch.eye(64)
    embeddings[start], embeddings[answers] = 0.1 * axes[0], 0.1 * axes[1]
    head[answers], head[end] = 2 * axes[0] + 0.3 * axes[2 : 2 + len(answers)], 2 * axes[1]
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
