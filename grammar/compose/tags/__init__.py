"""Other servers' ways to mix free text with constrained parts: structural tags and lazy grammars."""
