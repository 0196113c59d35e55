"""Export one pretrained model to ONNX: `python -P zoo_export.py NAME PATH`, with torch and transformers."""

import sys

sys.modules["timm"] = None  # transformers imports it wherever it is installed, and it needs torchvision.

import onnx  # noqa: E402
import torch  # noqa: E402
import transformers  # noqa: E402
from huggingface_hub import hf_hub_download  # noqa: E402
from safetensors.torch import load_file  # noqa: E402
from torch.nn import functional  # noqa: E402

IMAGE = {"pixels": {0: "batch", 2: "height", 3: "width"}}


class Call(torch.nn.Module):
    def __init__(self, forward, model=None):
        super().__init__()
        self.model, self.call = model, forward

    def forward(self, x):
        return self.call(x)


def resnet(repository):
    """The network is read off the names of timm's weights."""
    weights = load_file(hf_hub_download(repository, "model.safetensors"))

    def convolve(x, convolution, norm, stride=1):
        kernel = weights[f"{convolution}.weight"]
        scale = weights[f"{norm}.weight"] / (weights[f"{norm}.running_var"] + 1e-5).sqrt()
        bias = weights[f"{norm}.bias"] - weights[f"{norm}.running_mean"] * scale
        padding = int(kernel.shape[-1]) // 2
        return functional.conv2d(x, kernel * scale[:, None, None, None], bias, stride, padding)

    def block(x, name):
        stride = 2 if name.endswith(".0") and not name.startswith("layer1") else 1
        depth, y = 3 if f"{name}.conv3.weight" in weights else 2, x
        for n in range(1, depth + 1):
            y = convolve(
                y if n == 1 else y.relu(), f"{name}.conv{n}", f"{name}.bn{n}", stride if n == depth - 1 else 1
            )
        if f"{name}.downsample.0.weight" in weights:
            x = convolve(x, f"{name}.downsample.0", f"{name}.downsample.1", stride)
        return (x + y).relu()

    def forward(x):
        x = functional.max_pool2d(convolve(x, "conv1", "bn1", 2).relu(), 3, 2, 1)
        for name in sorted({".".join(key.split(".")[:2]) for key in weights if key.startswith("layer")}):
            x = block(x, name)
        x = functional.adaptive_avg_pool2d(x, 1).flatten(1)
        return functional.linear(x, weights["fc.weight"], weights["fc.bias"])

    return Call(forward), torch.rand(1, 3, 64, 64), "pixels", ["logits"], IMAGE


def distilgpt2():
    model = transformers.AutoModelForCausalLM.from_pretrained(
        "distilbert/distilgpt2", attn_implementation="eager"
    )
    mask = torch.full((8, 8), -1e4).triu(1)[None, None]

    def forward(ids):
        x = model.transformer.wte(ids) + model.transformer.wpe.weight[:8]
        for layer in model.transformer.h:
            x = layer(x, attention_mask=mask)[0]
        return model.lm_head(model.transformer.ln_f(x)[:, -1])

    return Call(forward, model), torch.ones(1, 8, dtype=torch.int64), "input_ids", ["logits"], None


def dinov2():
    model = transformers.AutoModel.from_pretrained("facebook/dinov2-small", attn_implementation="eager")
    return (
        Call(lambda x: model(x).last_hidden_state, model),
        torch.rand(1, 3, 56, 56),
        "pixels",
        ["features"],
        None,
    )


def vit():
    """It takes 48 pixels a side, and keeps the positions of nine patches across its 224."""
    model = transformers.ViTForImageClassification.from_pretrained(
        "google/vit-base-patch16-224", attn_implementation="eager"
    )
    embeddings = model.vit.embeddings
    places = [0, *(1 + 14 * row + column for row in (2, 6, 10) for column in (2, 6, 10))]
    embeddings.position_embeddings = torch.nn.Parameter(embeddings.position_embeddings[:, places])
    embeddings.patch_embeddings.image_size = (48, 48)
    return Call(lambda x: model(x).logits, model), torch.rand(1, 3, 48, 48), "pixels", ["logits"], None


def distilbert():
    model = transformers.AutoModelForSequenceClassification.from_pretrained(
        "distilbert/distilbert-base-uncased-finetuned-sst-2-english", attn_implementation="eager"
    )
    ids = torch.ones(1, 16, dtype=torch.int64)
    return Call(lambda x: model(x).logits, model), ids, "input_ids", ["logits"], None


def reranker():
    model = transformers.AutoModel.from_pretrained(
        "cross-encoder/ms-marco-MiniLM-L6-v2", attn_implementation="eager"
    )
    ids = torch.ones(1, 16, dtype=torch.int64)
    return Call(lambda x: model(x).pooler_output, model), ids, "input_ids", ["features"], None


def flan_encoder():
    model = transformers.T5EncoderModel.from_pretrained("google/flan-t5-small")
    ids = torch.ones(1, 16, dtype=torch.int64)
    return Call(lambda x: model(x).last_hidden_state, model), ids, "input_ids", ["features"], None


def detr():
    name = "facebook/detr-resnet-50"
    config = transformers.DetrConfig.from_pretrained(
        name, use_timm_backbone=False, use_pretrained_backbone=False, backbone=None
    )
    config.backbone_config = transformers.ResNetConfig(out_features=["stage4"])
    config.backbone_kwargs = None
    model = transformers.DetrForObjectDetection(config)
    weights = load_file(hf_hub_download(name, "model.safetensors"))
    missing, _ = model.load_state_dict(
        {_without_timm(key): value for key, value in weights.items()}, strict=False
    )
    assert not missing, missing

    def forward(x):
        found = model(x)
        return found.logits, found.pred_boxes

    return Call(forward, model), torch.rand(1, 3, 96, 96), "pixels", ["logits", "boxes"], None


def _without_timm(key):
    """Give the name that transformers' own ResNet has for a weight of timm's."""
    head, found, tail = key.partition("conv_encoder.model.")
    if not found:
        return key
    *place, kind = tail.split(".")
    if len(place) == 1:
        where, is_norm = "embedder.embedder", place[0] == "bn1"
    else:
        where = f"encoder.stages.{int(place[0][-1]) - 1}.layers.{place[1]}"
        if place[2] == "downsample":
            where, is_norm = f"{where}.shortcut", place[3] == "1"
        else:
            where, is_norm = f"{where}.layer.{int(place[2][-1]) - 1}", place[2].startswith("bn")
    return f"{head}{found}{where}.{'normalization' if is_norm else 'convolution'}.{kind}"


def whisper_encoder():
    """It is cut to one second of sound, where the original takes thirty."""
    model = transformers.WhisperModel.from_pretrained(
        "openai/whisper-tiny", attn_implementation="eager"
    ).encoder
    model.embed_positions = torch.nn.Embedding.from_pretrained(model.embed_positions.weight[:50])
    model.config.max_source_positions = 50
    return (
        Call(lambda x: model(x).last_hidden_state, model),
        torch.rand(1, 80, 100),
        "mel",
        ["features"],
        None,
    )


def _make_initializers(path):
    """Weights that are no parameters of a module are exported as nodes, which quantisers pass over."""
    model = onnx.load(path)
    for node in list(model.graph.node):
        tensor = node.attribute[0].t if node.op_type == "Constant" else None
        if tensor and tensor.data_type == onnx.TensorProto.FLOAT and tensor.dims:
            tensor.name = node.output[0]
            model.graph.initializer.append(tensor)
            model.graph.node.remove(node)
    onnx.save(model, path)


MODELS = {
    "resnet18": lambda: resnet("timm/resnet18.a1_in1k"),
    "resnet50": lambda: resnet("timm/resnet50.a1_in1k"),
    "distilgpt2": distilgpt2,
    "dinov2": dinov2,
    "vit": vit,
    "distilbert": distilbert,
    "reranker": reranker,
    "flan-encoder": flan_encoder,
    "detr": detr,
    "whisper-encoder": whisper_encoder,
}

if __name__ == "__main__":
    torch.set_num_threads(1)
    module, example, input_name, output_names, axes = MODELS[sys.argv[1]]()
    with torch.no_grad():
        torch.onnx.export(
            module.eval(),
            (example,),
            sys.argv[2],
            input_names=[input_name],
            output_names=output_names,
            dynamic_axes=axes,
            opset_version=17,
            dynamo=False,
        )
    _make_initializers(sys.argv[2])
