from importlib import import_module


def with_constant(directory, module, name, value):
    """The environment for a dibs with another patience than it ships with. Calls for one directory add up."""
    assert hasattr(import_module(module), name), f"{module} has no {name}"
    with (directory / "sitecustomize.py").open("a") as file:
        file.write(f"import {module}; {module}.{name} = {value}\n")
    return {"PYTHONPATH": str(directory)}
