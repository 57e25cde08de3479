from tests.fuzz import lisply, packing, repl, runtime, source, wire

TARGETS = {
    "frames": wire.FRAMES,
    "sexp": wire.SEXP,
    "runtime": runtime.RUNTIME,
    "reading": source.READING,
    "editing": source.EDITING,
    "repl": repl.REPL,
    "packing": packing.PACKING,
    "lisply": lisply.LISPLY,
}
