"""Parts of Triton that it keeps apart from its stable interface."""
