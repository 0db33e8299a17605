"""A loaded or pretrained model that runs on both sides of a fork."""

import pytest

PROGRAM = """
import diffusers, os, timm, torchvision, transformers, whisper
import segmentation_models_pytorch as smp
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
        ('getattr(torchvision.models, os.environ["NAME"])()', ""),
        ("torchvision.models.vgg16().features[:16]", ""),
        ('AutoModel.from_pretrained("t5").get_encoder()', ""),
        ('torch.quantization.quantize_dynamic(AutoModel.from_pretrained("bert"))', ""),
        ('diffusers.AutoencoderKL.from_pretrained("vae").eval()', ".encode"),
        ('diffusers.DDPMPipeline.from_pretrained("cats")', ""),
        ('whisper.load_model("base", device="cpu")', ".transcribe"),
        ('smp.Unet("resnet34")', ""),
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
        ('diffusers.DDIMScheduler.from_pretrained("cats")', ""),
        ('diffusers.DDPMPipeline.from_pretrained("cats").to("cuda")', ""),
        ('diffusers.DDPMPipeline.from_pretrained("cats", device_map="balanced")', ""),
        ('whisper.load_model("base", device="cuda")', ".transcribe"),
        ('whisper.load_model("base", device=os.environ["DEVICE"])', ".transcribe"),
        ("torch.quantization.quantize_dynamic(nn.Linear(2, 2))", ""),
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


ON_CUDA = """
import diffusers, elsewhere, peft, transformers
from transformers import AutoModel

def run(net):
    {use}

if __name__ == "__main__":
    net, ONES = {made}, torch.ones(1).cuda()
    mp.get_context("fork").Process(target=run, args=({sent},)).start()
"""


def codes_on_cuda(program, made, use="net(1)", sent="net"):
    findings = program(ON_CUDA.format(made=made, use=use, sent=sent)).findings()
    return [each.code for each in findings]


@pytest.mark.parametrize(
    ("made", "use", "found"),
    [
        ('AutoModel.from_pretrained("bert", device_map={"": 0})', "net(1)", True),
        ('AutoModel.from_pretrained("bert", device_map={"": "cpu"})', "net(1)", False),
        ("peft.get_peft_model(AutoModel.from_config(None).cuda(), None)", "net.generate()", True),
        ('diffusers.DiffusionPipeline.from_pretrained("sd").to("cuda")', "net(1)", True),
        ('elsewhere.load().to("cuda")', "net.predict(1)", True),
        ('elsewhere.load().to("cuda")', "net.describe()", False),
        ('elsewhere.load().to("cpu")', "net(1)", False),
    ],
)
def test_any_librarys_model_on_cuda_fails_in_a_forked_child(program, made, use, found):
    assert codes_on_cuda(program, made, use) == ["TMP102"] * found


@pytest.mark.parametrize(
    ("made", "sent", "found"),
    [
        ('transformers.pipeline("fill-mask", device=0)', "net(1)", False),
        ('diffusers.DiffusionPipeline.from_pretrained("sd").to("cuda")', "net(1)", False),
        ('diffusers.DiffusionPipeline.from_pretrained("sd").to("cuda")', "net.unet(ONES)", True),
    ],
)
def test_a_pipeline_gives_no_tensors(program, made, sent, found):
    assert codes_on_cuda(program, made, "net.sum()", sent) == ["TMP102"] * found


@pytest.mark.parametrize(("decorator", "found"), [("", ["TMP402"]), ("@torch.no_grad()", [])])
def test_the_output_of_a_transformer_has_a_graph(program, decorator, found):
    made = program(f"""
        import transformers

        {decorator}
        def embed(ids):
            return transformers.AutoModel.from_pretrained("bert")(ids).last_hidden_state.mean(1)

        if __name__ == "__main__":
            mp.get_context("spawn").Pool(2).map(embed, [1])
        """)
    assert [each.code for each in made.findings()] == found


@pytest.mark.parametrize(
    ("setup", "result", "found"),
    [
        ("", "net(ids).logits", True),
        ("net = peft.get_peft_model(net, None)", "net(ids).logits", True),
        ("net = peft.PeftModel.from_pretrained(net, 'a')", "net(ids).logits", False),
        (
            "net = peft.PeftModel.from_pretrained(net, 'a', is_trainable=True)",
            "net(ids).logits",
            True,
        ),
        ("net.freeze()", "net(ids).logits", False),
        ("torch.autograd.set_grad_enabled(False)", "net(ids).logits", False),
        ("torch.no_grad().__enter__()", "net(ids).logits", False),
        ("", "torch.multinomial(net(ids).logits, 1)", False),
    ],
)
def test_each_way_to_have_no_graph(program, setup, result, found):
    made = program(f"""
        import peft, transformers

        def embed(ids):
            net = transformers.AutoModel.from_pretrained("bert")
            {setup}
            return {result}

        if __name__ == "__main__":
            mp.get_context("spawn").Pool(2).map(embed, [1])
        """)
    assert [each.code for each in made.findings()] == ["TMP402"] * found


@pytest.mark.parametrize(
    ("loading", "use", "mark"),
    [
        ('model = speech.load_model("base", device="cuda")', "model.transcribe", "TMP102"),
        ('model = speech.load_model("base", "cuda")', "model.transcribe", "TMP102"),
        ('model = speech.load_model("base", device="cpu")', "model.transcribe", ""),
        ("model = speech.Microphone(device=0)", "model.detect", ""),
        ('model, prepare = speech.load("base", device="cuda")', "model.encode_text", "TMP102"),
        ('model, prepare = speech.load("base", device="cuda")', "prepare", ""),
        ('model = speech.Voice().to("cuda")', "model.synthesize", "TMP102"),
    ],
)
def test_a_librarys_loader_puts_its_model_on_the_device_that_it_is_given(
    program, loading, use, mark
):
    program(f"""
        import speech

        {loading}

        def work():
            {use}("text")

        if __name__ == "__main__":
            mp.get_context("fork").Process(target=work).start()  # expect: {mark}
    """).assert_as_marked()
