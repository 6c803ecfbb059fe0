"""The smallest sources of vLLM and vllm-ascend that have what ascend reads from the real ones."""

VLLM = {
    "vllm/__init__.py": "raise SystemExit('This must not be imported.')",
    "vllm/config/model.py": """
class ModelConfig:
    enforce_eager: bool = False
    hf_token: bool | str | None = None
    limits: dict[str, bool] = None
    wrapped: SkipValidation[bool] = None
    long: (
        bool | None
    ) = None
class CacheConfig:
    enforce_eager: int = 0
""",
    "vllm/engine/arg_utils.py": """
class EngineArgs:
    def add_cli_args(parser):
        model = get_kwargs(ModelConfig)
        cache = get_kwargs(CacheConfig)
        parser.add_argument("--tensor-parallel-size", "-tp", type=int)
        parser.add_argument("--enforce-eager", **{**model["enforce_eager"], "default": None})
        parser.add_argument("--cache-eager", **cache["enforce_eager"])
        parser.add_argument("--hf-token", **model["hf_token"])
        parser.add_argument("--limits", **model["limits"])
        parser.add_argument("--wrapped", **model["wrapped"])
        parser.add_argument("--long", **model["long"])
        parser.add_argument("--lora", action=argparse.BooleanOptionalAction)
""",
    "vllm/entrypoints/moved/cli_args.py": """
class FrontendArgs:
    port: int = 8000
    enable_cors: bool = False
def make_arg_parser(parser):
    parser.add_argument("model_tag")
    parser.add_argument("--headless", action="store_true")
""",
}
VLLM_FLAGS = {
    *("help", "port", "headless", "tensor-parallel-size", "cache-eager", "hf-token", "limits"),
    *(
        no + name
        for no in ("", "no-")
        for name in ("enforce-eager", "wrapped", "long", "lora", "enable-cors")
    ),
}


def write_sources(folder, sources):
    for name, text in sources.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder
