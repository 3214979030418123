"""The adapters for ExLlamaV2 and ExLlamaV3."""
