# The libraries come from the Python on PATH: activate the environment from the README first.
#
#   bazel run //:adaptnas -- run --stage=all
#   bazel test //...

load("@rules_python//python:defs.bzl", "py_binary", "py_library", "py_test")

package(default_visibility = ["//visibility:public"])

py_library(
    name = "models",
    srcs = glob(["models/**/*.py"]),
)

py_library(
    name = "export",
    srcs = glob(["export/**/*.py"]),
)

py_library(
    name = "components",
    srcs = glob(["components/**/*.py"]),
    data = glob([
        "components/export/*.md",
        "components/report/templates/*",
    ]),
    deps = [
        ":export",
        ":models",
    ],
)

py_library(
    name = "pipeline",
    srcs = ["adaptnas.py"] + glob(["pipeline/**/*.py"]),
    data = glob([
        "pipeline/**/*.css",
        "pipeline/**/*.html",
        "pipeline/**/*.js",
    ]),
    deps = [":components"],
)

py_binary(
    name = "adaptnas",
    srcs = ["pipeline/cli.py"],
    legacy_create_init = False,
    main = "pipeline/cli.py",
    deps = [":pipeline"],
)

[
    py_test(
        name = name + "_test",
        size = size,
        srcs = glob(["tests/**/*.py"]),
        args = paths,
        data = ["pyproject.toml"] + glob(
            [
                "*.md",
                "benchmarks/**",
                "docs/**",
                "tests/**",
            ],
            exclude = ["**/__pycache__/**"],
        ),
        legacy_create_init = False,
        main = "tests/bazel_main.py",
        deps = [":pipeline"],
    )
    for name, size, paths in [
        ("models", "large", ["tests/models"]),
        ("export", "large", ["tests/export"]),
        ("components", "large", ["tests/components"]),
        ("pipeline", "large", ["tests/pipeline"]),
        ("driver", "medium", [
            "tests/pipeline/test_cli.py",
            "tests/pipeline/test_driver.py",
        ]),
    ]
]
