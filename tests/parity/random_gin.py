"""Writes random, valid configs that lean on gin's scopes, macros, includes and helpers."""

import random

SCOPES = ["", "a", "b", "a/b", "b/a", "a/b/c", "C"]
PIECES = [
    "a",
    "é",
    "it's",
    '"',
    "\\",
    "\n",
    "\t",
    " ",
    "  ",
    "\x1c",
    "\u2028",
    "word " * 4,
    "😀",
    ",",
]


class RandomConfig:
    """Every value has a type. Helpers sit in numbered scopes, which keeps them free of cycles."""

    def __init__(self, seed):
        self.rng = random.Random(seed)
        self.bindings = []
        self.count = 0
        self.add_experiment()

    def bind(self, key, value):
        if self.rng.random() < 0.15:
            self.bindings.insert(self.rng.randint(0, self.first_index(key)), (key, "'overridden'"))
        self.bindings.append((key, value))

    def first_index(self, key):
        keys = [known for known, _ in self.bindings]
        return keys.index(key) if key in keys else len(keys)

    def spell(self, name):
        return self.rng.choice([name, f"ginc.{name}"])

    def text(self):
        return "".join(self.rng.choices(PIECES, k=self.rng.choice([0, 1, 3, 12, 30])))

    def anything(self, depth):
        rng = self.rng
        leaves = [None, True, 0, -0.0, 1e22, 1e-5, 123456.789e3, -7, self.text()]
        if depth == 0 or rng.random() < 0.3:
            return rng.choice([*leaves, rng.randbytes(rng.choice([0, 3, 24, 41]))])
        items = [self.anything(depth - 1) for _ in range(rng.choice([0, 1, 2, 5]))]
        keys = rng.sample(["k", "longer key", "", 2, 1.5, None, b"x", (1, "t")], len(items))
        return rng.choice([items, tuple(items), dict(zip(keys, items, strict=True))])

    def literal(self, kind):
        rng = self.rng
        return repr(
            {
                "int": lambda: rng.randint(1, 9),
                "float": lambda: rng.choice([2, rng.random(), rng.random() * 1e-7]),
                "bool": lambda: rng.random() < 0.5,
                "str": self.text,
                "list": lambda: [self.text() for _ in range(rng.randint(0, 3))],
                "any": lambda: self.anything(3),
            }[kind]()
        )

    def helper(self, name, arguments, depth):
        """Binds each argument somewhere along the call's scope, and a decoy off it."""
        self.count += 1
        scope = [f"h{self.count}", *self.rng.sample("abc", self.rng.randint(0, 2))]
        for parameter, kind in arguments.items():
            value = kind[1:] if kind.startswith("=") else self.value(kind, depth - 1)
            length = self.rng.randint(1, len(scope))
            self.bind(f"{'/'.join(scope[:length])}/{self.spell(name)}.{parameter}", value)
            if length > 1:
                self.bindings.append((f"{scope[0]}/{name}.{parameter}", "'shadowed'"))
                self.bindings.append((f"{'/'.join(scope[1:])}/{name}.{parameter}", "'no prefix'"))
        return f"@{'/'.join(scope)}/{self.spell(name)}()"

    def value(self, kind, depth=3):
        rng, roll = self.rng, self.rng.random()
        if kind == "labels":  # they must differ
            text = f"={' '.join(f'l{i}' for i in range(rng.randint(0, 30)))!r}"
            arguments = {"text": text, "separator": "=None", "maxsplit": f"={rng.randint(-1, 20)}"}
            return self.helper("string_split_fn", arguments, depth)
        if depth == 0 or roll < 0.3:
            return self.literal(kind)
        if roll < 0.6 or kind == "any":
            self.count += 1
            name = rng.choice(["M{}", "m{}", "x/Macro{}", "X/y/a_rather_long_macro_name_{}"])
            name = name.format(self.count)
            key = rng.choice([name, name, f"{name}/gin.macro.value"])
            self.bind(key, self.value(kind, depth - 1))
            return rng.choice([f"%{name}", f"%{name}", f"@{name}/gin.macro()"])
        if kind == "bool":
            return self.helper("bool_fn", {"var1": rng.choice(["any", "list"])}, depth)
        if kind in ("int", "float"):
            name = rng.choice(["sum_fn", "product_fn"])
            return self.helper(name, {"var1": kind, "var2": rng.choice([kind, "int"])}, depth)
        if roll < 0.75:
            return self.helper("sum_fn", {"var1": kind, "var2": kind}, depth)
        if kind == "list" and roll < 0.85:
            return f"[{self.value('str', depth - 1)},\n   {self.value('str', depth - 1)}]"
        separator = rng.choice(["','", "' '", "'d w'", *["None"] * (kind == "list")])
        arguments = {"text": "str", "separator": f"={separator}"}
        arguments["maxsplit"] = f"={rng.randint(-1, 2)}"
        if kind == "str":
            arguments["index"] = f"={rng.choice([0, -1])}"
        return self.helper("string_split_fn", arguments, depth)

    def instance(self, name, parameters):
        """Binds parameters in random scopes, of which only some will apply."""
        for parameter, kind in parameters.items():
            for scope in self.rng.sample(SCOPES, self.rng.randint(0, 3)):
                prefix = f"{scope}/" if scope else ""
                self.bind(f"{prefix}{self.spell(name)}.{parameter}", self.value(kind))
        scope = self.rng.choice(SCOPES)
        reference = f"@{scope}/{name}" if scope else f"@{self.spell(name)}"
        if self.rng.random() < 0.8:
            return f"{reference}()"
        self.count += 1
        self.bind(f"a/k{self.count}/gin.singleton.constructor", reference)
        return f"@a/k{self.count}/gin.singleton()"

    def add_experiment(self):
        """Nothing is left for ginc to infer, and no data file is needed."""
        for key, value in {
            "Dataset.path": "'absent.csv'",
            "TextClassification.text_pairs": "False",
            "TextClassification.multi_label": "False",
            "TextClassification.loss": "@Hinge()",
            "Bert.intermediate_size": "8",
            "Bert.vocab_size": "300",
            "train.eval_batch_size": "4",
        }.items():
            self.bind(key, value)
        self.bind("OneDevice.device", self.instance("Cpu", {}))
        parts = {
            "model": ("Bert", {"intermediate_size": "int"}),
            "task": ("TextClassification", {"text_pairs": "bool"}),
            "tokenizer": ("Bytes", {}),
            "train_data": ("Dataset", {"label": "str", "shuffle": "bool"}),
            "optimizer": ("AdamW", {"weight_decay": "float"}),
            "schedule": ("PolynomialDecay", {"end_lr": "float", "warmup_steps": "int"}),
            "evaluation": ("Evaluation", {"every_steps": "int"}),
            "checkpoint": ("Checkpoint", {"keep": "int"}),
            "strategy": ("OneDevice", {}),
        }
        for parameter, part in parts.items():
            self.bind(f"{self.spell('train')}.{parameter}", self.instance(*part))
        self.bind("train.model_dir", self.helper("sum_fn", {"var1": "='d'", "var2": "str"}, 4))
        labels = self.helper("sum_fn", {"var1": "=['no', 'yes']", "var2": "labels"}, 4)
        self.bind("TextClassification.labels", labels)
        self.bind("train.seed", self.value("int"))

    def statement(self, key, value):
        selector, dot, parameter = key.rpartition(".")
        if dot and self.rng.random() < 0.3:
            return f"{selector}:\n  {parameter} = {value}\n"
        return f"{key} = {value}\n"

    def write(self, folder):
        """Writes main.gin, with runs of its statements moved into nested includes."""
        lines = [self.statement(*binding) for binding in self.bindings]
        for number in range(self.rng.randint(0, 4)):
            start = self.rng.randrange(len(lines))
            stop = self.rng.randint(start, len(lines))
            (folder / f"part{number}.gin").write_text("".join(lines[start:stop]))
            lines[start:stop] = [f"include 'part{number}.gin'\n"]
        imports = self.rng.choice(["", "import gin\n", "import __main__ as m\nimport gin as m\n"])
        (folder / "main.gin").write_text(imports + "".join(lines))
