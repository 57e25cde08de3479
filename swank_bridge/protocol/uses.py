"""The operations, and their results, behind uses, rename and unused."""
