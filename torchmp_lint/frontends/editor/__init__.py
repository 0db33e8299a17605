"""The editor server: `torchmp-lint --lsp`. Only this package imports pygls."""
