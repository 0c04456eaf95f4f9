"""`tokenize --chat`. Only `files` is light; `encoder` imports jinja2 and tokenizers."""
