"""Small random programs, and random changes to them.

Every definition gives a number that depends on all that it uses, so stale code shows. A definition
uses only those with a lower rank, so nothing recurses, however the forms are moved about.
"""

import copy
import re
from dataclasses import dataclass, replace

FILES = ("a", "b", "c", "user")  # The last is in a second package, which uses the first.
EARLY = "(eval-when (:compile-toplevel :load-toplevel :execute)"

# How other code gets a number from a definition, given one in X.
USES = {
    "function": "({name} X)",
    "macro": "({name} X)",
    "generic": "({name} X)",
    "constant": "{name}",
    "symbol-macro": "{name}",
    "parameter": "{name}",
    "variable": "{name}",
    "type": "(loop for i below 100 count (typep i '{name}))",
    "structure": "({name}-a (make-{name}))",
    "class": "(slot-value (make-instance '{name}) 'a)",
    "condition": "({name}-a (make-condition '{name}))",
    "closure": "({name} X)",
    "defined": "({name} X)",
    "place": "(let ((cell (list 0))) (setf ({name} cell) X) (first cell))",
}
NAMES = {"constant": "+c{}+", "parameter": "*p{}*", "variable": "*v{}*", "symbol-macro": "sm{}"}
NAMES |= {"class": "k{}", "structure": "s{}", "condition": "e{}", "place": "pl{}"}
NAMES |= {"definer": "define-{}"}

# These add to a definition of another kind, and have its name.
ADDITIONS = {
    "inline": "function",
    "ftype": "function",
    "compiler-macro": "function",
    "method": "generic",
    "assignment": "parameter",
}
KINDS = [
    *USES,
    *ADDITIONS,
    "definer",
    "structure",
    *["function"] * 6,
    *["macro", "method", "inline"] * 2,
]
DAMAGE = ["(defun half (", ")", "(nowhere:f)", "(defun bad () (let ((1 2)) 3))", None]


@dataclass(frozen=True)
class Form:
    kind: str
    name: str
    rank: int
    text: str
    wrapper: str = ""

    def __str__(self):
        return f"{self.wrapper}\n{self.text})" if self.wrapper else self.text


class Program:
    def __init__(self, random, size):
        self.random = random
        self.last_rank = 0
        self.files = {file: [] for file in FILES}
        self.listed = list(FILES)
        self.exports, self.imports = [], []
        self.damage = {}  # By file, text that follows its forms, or None if the file is missing.
        for number in range(size):
            self.add(FILES[number * len(FILES) // size], at_end=True)

    def snapshot(self):
        return copy.deepcopy((self.files, self.listed, self.exports, self.imports, self.damage))

    def restore(self, snapshot):
        self.files, self.listed, self.exports, self.imports, self.damage = copy.deepcopy(snapshot)

    def texts(self, name):
        """Return the text of each Lisp file, for a system and a package with this name."""
        exports = "".join(f" #:{each}" for each in self.exports)
        imports = "".join(f" #:{each}" for each in self.imports)
        texts = {
            "package": f"(defpackage :{name} (:use :cl) (:export{exports}) (:intern{imports}))\n"
            f"(defpackage :{name}-user (:use :cl :{name}) (:import-from :{name}{imports}))\n"
        }
        for file, forms in self.files.items():
            lines = [f"(in-package :{name}{'-user' * (file == 'user')})", *map(str, forms)]
            damage = self.damage.get(file, "")
            texts[file] = None if damage is None else "\n".join([*lines, damage])
        return texts

    # Making forms

    def _visible(self, file, index, rank, compiling=False):
        """Return the definitions that a form at this place can use, or can while it compiles."""
        earlier = [form for other in FILES[: FILES.index(file)] for form in self.files[other]]
        if file == "user":
            earlier = [form for form in earlier if form.name in self.exports + self.imports]
            earlier = [
                form for form in earlier if form.kind not in ("structure", "class", "condition")
            ]
        own = [form for form in self.files[file][:index] if not compiling or form.wrapper == EARLY]
        return [form for form in earlier + own if form.rank < rank]

    def _sum(self, usable, x, most=2):
        usable = [form for form in usable if form.kind in USES]
        chosen = self.random.sample(usable, min(len(usable), self.random.randint(0, most)))
        uses = [USES[form.kind].format(name=form.name).replace("X", x) for form in chosen]
        return f"(+ {' '.join([str(self.random.randrange(10, 90)), x, *uses])})"

    def _text(self, kind, name, rank, file, index):
        pick, usable = self.random.choice, self._visible(file, index, rank)
        early = self._visible(file, index, rank, compiling=True)
        number, body, value = pick(range(10, 90)), self._sum(usable, "x"), self._sum(usable, "1", 1)
        computed = self._sum(early, "1", 1)

        def some(kind):
            return [form.name for form in usable if form.kind == kind]

        match kind:
            case "function":
                parameters = pick(["x"] * 8 + ["x &optional (y 1)", "x y"])
                # Without X, the compiler derives a narrow type, on which callers then rely.
                body = pick([body, body, f"(declare (ignorable x)) {value}"])
                return f"(defun {name} ({parameters}) {body})"
            case "macro":
                return f"(defmacro {name} (x) `(+ ,x ,{computed} {value}))"
            case "compiler-macro":
                return f"(define-compiler-macro {name} (x) `(+ ,x {number}))"
            case "inline":
                return f"(declaim (inline {name}))"
            case "ftype":
                return f"(declaim (ftype (function (t) {pick(['t', 'integer'])}) {name}))"
            case "closure":
                return f"(let ((n {value})) (defun {name} (x) (+ n {body})))"
            case "definer":
                return f"(defmacro {name} (name n) `(defun ,name (x) (+ ,n {computed} {body})))"
            case "defined" if some("definer"):
                return f"({pick(some('definer'))} {name} {value})"
            case "defined":
                return f"(defun {name} (x) {body})"
            case "place" if pick([True, False]):
                return f"(defun (setf {name}) (x cell) (setf (first cell) {body}))"
            case "place":
                return f"(defsetf {name} (cell) (x) `(setf (first ,cell) (+ ,x {value})))"
            case "condition":
                return f"(define-condition {name} () ((a :initform {value} :reader {name}-a)))"
            case "generic":
                option = pick(["", f" (:method ((x t)) {body})", f" (:method ((x number)) {body})"])
                return f"(defgeneric {name} (x){option})"
            case "method":
                qualifier = pick(["", "", " :around"])
                body = f"(+ (call-next-method) {body})" if qualifier else body
                specializer = pick(["integer", "rational", "(eql 3)"])
                return f"(defmethod {name}{qualifier} ((x {specializer})) {body})"
            case "constant":
                return f"(defconstant {name} {computed})"
            case "symbol-macro":
                return f"(define-symbol-macro {name} {value})"
            case "parameter" | "variable":
                return f"({'defvar' if kind == 'variable' else 'defparameter'} {name} {value})"
            case "assignment":
                return f"(setf {name} {value})"
            case "type":
                more = "".join(f" {each}" for each in some("type")[:1])
                return f"(deftype {name} () '(or (eql {number}) (integer 0 {number // 9}){more}))"
            case "structure":
                slots = [f"(a {value})", *pick([[], [f"(b {number})"], ["b", "c"]])]
                parents = some("structure")
                if parents and pick([True, False]):
                    head = f"({name} (:include {pick(parents)}))"
                    return f"(defstruct {head} (own{rank} {value}))"
                self.random.shuffle(slots)
                return f"(defstruct {name} {' '.join(slots)})"
            case "class":
                slots = f"(a :initform {value} :accessor {name}-a)" + pick(["", " (b :initform 1)"])
                return f"(defclass {name} ({pick(['', *some('class')])}) ({slots}))"

    # Changes. Each returns None, or (file, action, old form, new form) if one edit can make it.

    def _somewhere(self, *kinds):
        places = [
            (file, index, form)
            for file, forms in self.files.items()
            for index, form in enumerate(forms)
            if not kinds or form.kind in kinds
        ]
        return self.random.choice(places) if places else None

    def add(self, file=None, at_end=False):
        kind = self.random.choice(KINDS)
        if kind in ADDITIONS and (place := self._somewhere(ADDITIONS[kind])):
            file, index, base = place
            name, rank = base.name, base.rank
            index += kind not in ("inline", "ftype")
        else:
            kind, file = ADDITIONS.get(kind, kind), file or self.random.choice(FILES)
            rank = self.last_rank = self.last_rank + 1
            name = NAMES.get(kind, kind[0] + "{}").format(rank)
            index = self.random.randint(len(self.files[file]) * at_end, len(self.files[file]))
            if at_end and file != "user" and self.random.random() < 0.5:
                self.random.choice([self.exports, self.exports, self.imports]).append(name)
        forms = self.files[file]
        form = Form(kind, name, rank, self._text(kind, name, rank, file, index))
        if kind == "function" and self.random.random() < 0.3:
            text = f"(defun {name} (x) {self._sum(self._visible(file, index, rank, True), 'x')})"
            form = replace(form, text=text, wrapper=EARLY)
        forms.insert(index, form)
        if index + 1 == len(forms):
            return file, "append", None, form
        return file, "insert_before", forms[index + 1], form

    def rewrite(self):
        file, index, old = self._somewhere()
        new = replace(old, text=self._text(old.kind, old.name, old.rank, file, index))
        self.files[file][index] = new
        return file, "replace", old, new

    def renumber(self):
        file, index, old = self._somewhere()
        head, plus, rest = old.text.partition("(+ ")
        new = (
            replace(old, text=f"{head}{plus}{self.random.randrange(1, 10)} {rest}") if plus else old
        )
        self.files[file][index] = new
        return file, "replace", old, new

    def delete(self):
        file, index, old = self._somewhere()
        del self.files[file][index]
        return file, "delete", old, None

    def duplicate(self):
        if place := self._somewhere("function", "method", "macro"):
            file, index, old = place
            new = replace(old, text=self._text(old.kind, old.name, old.rank, file, index))
            file = self.random.choice([file, *FILES[:-1]])
            self.files[file].insert(self.random.randint(0, len(self.files[file])), new)

    def change_kind(self):
        """A function becomes a macro, and the like."""
        if place := self._somewhere("function", "macro", "generic"):
            file, index, old = place
            kind = self.random.choice(["function", "macro", "generic"])
            new = replace(old, kind=kind, text=self._text(kind, old.name, old.rank, file, index))
            self.files[file][index] = new
            return file, "replace", old, new
        return None

    def rename(self):
        file, index, old = self._somewhere()
        name = old.name.replace(str(old.rank), f"{old.rank}r")
        pattern = re.compile(rf"(?<![\w*+]){re.escape(old.name)}(?!\w)")

        def renamed(form):
            return replace(
                form, name=pattern.sub(name, form.name), text=pattern.sub(name, form.text)
            )

        if self.random.random() < 0.3:  # Its users are forgotten.
            self.files[file][index] = renamed(old)
            return file, "replace", old, renamed(old)
        self.files = {file: [*map(renamed, forms)] for file, forms in self.files.items()}
        self.exports = [pattern.sub(name, each) for each in self.exports]
        self.imports = [pattern.sub(name, each) for each in self.imports]
        return None

    def move(self):
        file, index, form = self._somewhere()
        del self.files[file][index]
        forms = self.files[self.random.choice([file, file, *FILES])]
        forms.insert(self.random.randint(0, len(forms)), form)

    def wrap(self):
        file, index, form = self._somewhere()
        wrapper = self.random.choice(["", "(progn", *[EARLY] * (form.kind == "function")])
        self.files[file][index] = replace(form, wrapper=wrapper)

    def export(self):
        file, _, form = self._somewhere()
        names = self.random.choice([self.exports, self.exports, self.imports])
        if form.name in names:
            names.remove(form.name)
        elif file != "user" or form.kind in ("function", "method"):
            names.append(form.name)

    def relist(self):
        """A file leaves the system or comes back, or two change places."""
        file, other = self.random.sample(FILES, 2)
        if file not in self.listed:
            self.listed = sorted([*self.listed, file])
        elif other in self.listed and self.random.random() < 0.5:
            self.listed = [{file: other, other: file}.get(each, each) for each in self.listed]
        else:
            self.listed.remove(file)

    def spoil(self):
        self.damage[self.random.choice(FILES)] = self.random.choice(DAMAGE)

    def change(self):
        """Make one change. Return its name, and the single edit that makes it, if one can."""
        weights = {
            **{self.renumber: 8, self.rewrite: 8, self.add: 5, self.delete: 3, self.move: 3},
            **{self.rename: 2, self.export: 2, self.wrap: 1, self.duplicate: 1},
            **{self.change_kind: 1, self.relist: 1, self.spoil: 1},
        }
        (change,) = self.random.choices([*weights], [*weights.values()])
        change = change if self._somewhere() else self.add
        return change.__name__, change()
