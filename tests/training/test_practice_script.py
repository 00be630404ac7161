"""The script that makes the practice adapter, on the real model. It needs the extra `train`."""

import random

import pytest

from actors.models.adapters import PeftAdapter

pytestmark = pytest.mark.slow
torch = pytest.importorskip("torch")


def test_a_tree_gives_each_reply_the_loss_that_it_has_alone():
    from transformers import AutoModelForCausalLM, AutoTokenizer

    from training import lessons, practice
    from training.packing import pack

    course = practice.Course(AutoTokenizer.from_pretrained(practice.BASE))
    model = AutoModelForCausalLM.from_pretrained(practice.BASE, dtype=torch.float32)
    examples = [course._tokens(example) for example in lessons.moderating(random.Random(0))]
    tree = pack(examples)
    with torch.no_grad():
        together = practice.token_losses(model, tree) @ torch.tensor(list(tree.taught.values()), dtype=torch.float32)
        alone = [
            len(reply) * model(torch.tensor([prompt + reply]), labels=torch.tensor([[-100] * len(prompt) + reply])).loss
            for prompt, reply in examples
        ]
    assert len(tree.tokens) < sum(len(prompt + reply) for prompt, reply in examples)
    assert float(together) == pytest.approx(float(sum(alone)), rel=1e-3)


def test_a_few_steps_write_an_adapter_that_can_be_played(tmp_path):
    from safetensors.torch import load_file

    from training import practice

    practice.train(tmp_path / "work", tmp_path / "adapter", steps=2)
    PeftAdapter(tmp_path / "adapter")
    weights = tmp_path / "adapter/adapter_model.safetensors"
    assert weights.stat().st_size < 10_000_000
    assert all(tensor.any() for tensor in load_file(weights).values())
