"""Lisply: a Lisp that evaluates what is posted to it by HTTP. `plugin` is the way in."""
