"""The exact meta-gradient in factored form, which never holds an n×n matrix."""
