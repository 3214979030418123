"""`tabby-grammar serve`: a small OpenAI-compatible server. Its interface is HTTP; the modules are not public."""
