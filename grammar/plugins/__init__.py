"""What the plugins for vLLM and SGLang share. Import its modules only once we are selected."""
