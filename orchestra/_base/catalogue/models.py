"""Findings: models."""

# ruff: noqa: E501

from orchestra._base.catalogue.row import Row

TITLE = "Models"

# fmt: off
ROWS = (
    Row("model_missing", "refused", "The model does not exist.", "Check its path or name."),
    Row("model_is_folder", "refused", "The model's path is a folder.", "Name the file in it."),
    Row("model_unreadable", "refused", "The model cannot be read.", "Check its path and permissions."),
    Row("model_empty", "refused", "The model's file is empty.", "Fetch it again."),
    Row("model_truncated", "refused", "The model is cut short or damaged.", "Fetch it again."),
    Row("model_lfs_pointer", "refused", "The file is a git-lfs pointer.", "Run git lfs pull."),
    Row("model_not_onnx", "refused", "The file is not an ONNX model.", "Export the model to ONNX."),
    Row("model_invalid", "refused", "The model misstates where its weights are.", "Export it again."),
    Row("model_source", "refused", "The address names no file in a repository.", "Write it as the hint shows."),
    Row("model_download", "refused", "A file could not be fetched from the Hub.", "Check the name, the network and the token."),
    Row("model_revision", "none", "The Hub's commit that the model came from."),
    Row("model_config", "refused", "A config file beside the model cannot be read.", "Mend or remove it."),
    Row("genai_config", "refused", "genai_config.json cannot be read.", "Mend or remove it."),
    Row("no_tokenizer", "refused", "A prompt in words has no tokenizer.", "Supply one, or give token ids."),
    Row("outside_model_folder", "refused", "The model refers to a file outside its folder.", "Put the file itself beside the model."),
    Row("weights_missing", "refused", "An external weights file is missing.", "Put it beside the model."),
    Row("weights_lfs_pointer", "refused", "An external weights file is a git-lfs pointer.", "Run git lfs pull."),
    Row("weights_truncated", "refused", "An external weights file is too short.", "Fetch it again."),
    Row("nothing_compiled", "fail", "The provider compiled nothing.", "See why it took no node."),
    Row("compiled_in_part", "fail", "The compiled file holds only a piece of the model.", "Have the provider take the whole model."),
    Row("context_altered", "refused", "A compiled model has changed since it was compiled.", "Compile it again."),
    Row("context_binary_missing", "refused", "A compiled model's code is missing.", "Put it beside the model."),
    Row("context_for_another", "refused", "The model was compiled for another provider.", "Compile the original for this one."),
    Row("context_unsealed", "none", "Another tool compiled the model, so only its answers show that it is intact."),
    Row("cache_damaged", "none", "The compile cache had changed, so the model was compiled again."),
    Row("unchecked", "none", "The model was compiled with --unchecked, and never loaded.", "Verify it on the device."),
)
# fmt: on
