from tests.fuzz import lisply, packing, repl, source, wire

TARGETS = {
    "frames": wire.FRAMES,
    "sexp": wire.SEXP,
    "reading": source.READING,
    "editing": source.EDITING,
    "repl": repl.REPL,
    "packing": packing.PACKING,
    "lisply": lisply.LISPLY,
}
