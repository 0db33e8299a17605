"""A loaded or pretrained model that runs on both sides of a fork."""

import pytest

PROGRAM = """
import timm, torchvision, transformers
from sentence_transformers import SentenceTransformer
from transformers import AutoModel, AutoTokenizer, BertModel

def run(net):
    net{use}(torch.ones(1, 8))

if __name__ == "__main__":
    net = {made}
    {first}
    mp.get_context("fork").Process(target=run, args=(net,)).start()
"""


def hangs(program, made, use="", first="run(net)"):
    findings = program(PROGRAM.format(made=made, use=use, first=first)).findings()
    return "TMP104" in [each.code for each in findings]


@pytest.mark.parametrize(
    ("made", "use"),
    [
        ('torch.load("net.pt")', ""),
        ('torch.load("net.pt").to("cpu").eval()', ""),
        ('torch.jit.load("net.pt")', ""),
        ('AutoModel.from_pretrained("bert").eval()', ""),
        ("transformers.AutoModelForCausalLM.from_config(None)", ".generate"),
        ("BertModel(transformers.BertConfig())", ".forward"),
        ('transformers.pipeline("fill-mask")', ""),
        ('SentenceTransformer("mini")', ".encode"),
        ("torchvision.models.resnet18()", ""),
        ('timm.create_model("resnet18")', ".forward_features"),
    ],
)
def test_a_forward_pass_on_both_sides_hangs(program, made, use):
    assert hangs(program, made, use)


@pytest.mark.parametrize(
    ("made", "use"),
    [
        ('AutoTokenizer.from_pretrained("bert")', ""),
        ("transformers.DataCollatorForLanguageModeling(None)", ""),
        ('transformers.TFAutoModel.from_pretrained("bert")', ""),
        ('AutoModel.from_pretrained("bert")', ".save_pretrained"),
        ('AutoModel.from_pretrained("bert").cuda()', ""),
        ('AutoModel.from_pretrained("bert", device_map="auto")', ""),
        ('torch.load("net.pt")', ".get"),
        ("torchvision.models.ResNet18_Weights.DEFAULT.transforms()", ""),
    ],
)
def test_what_is_no_forward_pass_on_the_cpu_does_not(program, made, use):
    assert not hangs(program, made, use)


@pytest.mark.parametrize(
    ("made", "first", "found"),
    [
        ('AutoModel.from_pretrained("bert")', "", False),
        ("torchvision.models.resnet18()", "", False),
        ("torchvision.models.resnet18(pretrained=False)", "", False),
        ('torchvision.models.resnet18(weights="DEFAULT")', "", True),
        ('timm.create_model("resnet18")', 'net.load_state_dict(torch.load("net.pt"))', True),
    ],
)
def test_copying_the_weights_in_is_enough_in_the_parent(program, made, first, found):
    assert hangs(program, made, first=first) is found
