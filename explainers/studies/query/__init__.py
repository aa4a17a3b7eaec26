"""The condition language of `Study.where`: its parser and its evaluator."""
