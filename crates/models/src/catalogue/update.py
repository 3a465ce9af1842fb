"""Prints the table of models, from the catalogue in a wheel of LiteLLM."""

import json
import re
import sys
from datetime import UTC, datetime
from pathlib import Path
from typing import Any
from zipfile import ZipFile

Entry = dict[str, Any]

CATALOGUE = "litellm/model_prices_and_context_window_backup.json"
PROVIDERS = {
    "anthropic": "anthropic",
    "azure": "azure",
    "bedrock_mantle": "bedrock",
    "deepseek": "deepseek",
    "gemini": "gemini",
    "groq": "groq",
    "mistral": "mistral",
    "moonshot": "kimi",
    "openai": "openai",
    "openrouter": "openrouter",
    "vertex_ai": "vertex",
    "vertex_ai-language-models": "vertex",
}
# Elsewhere, a slash in the catalogue marks a region's own price.
NAMES_WITH_SLASHES = {"groq", "openrouter"}
RATES = [
    "input_cost_per_token",
    "cache_read_input_token_cost",
    "cache_creation_input_token_cost",
    "output_cost_per_token",
]
MEDIA = {"image": "supports_vision", "pdf": "supports_pdf_input"}
COLUMNS = ["provider", "model", "context", "output", "media", "retires", "price", "above", "price"]


def price(entry: Entry, suffix: str = "") -> str:
    """Dollars per million tokens. A cache rate of zero means that there is no such rate."""
    fresh, read, write, output = (entry.get(rate + suffix) for rate in RATES)
    if fresh is None or output is None:
        return ""
    rates = [fresh, read or None, write or None, output]
    return ",".join("" if rate is None else f"{rate * 1e6:g}" for rate in rates)


def long_prompts(entry: Entry) -> list[str]:
    for key in entry:
        if found := re.fullmatch(RATES[0] + r"(_above_(\d+)k_tokens)", key):
            return [found[2] + "000", price(entry, found[1])]
    return []


def row(key: str, entry: Entry) -> list[str] | None:
    provider = PROVIDERS.get(entry.get("litellm_provider", ""))
    context = entry.get("max_input_tokens")
    if not provider or not context or entry.get("mode") not in {"chat", "responses", "embedding"}:
        return None
    name = key.split("/", 1)[-1]
    if name.startswith("ft:") or ("/" in name and provider not in NAMES_WITH_SLASHES):
        return None
    return [
        provider,
        name,
        str(int(context)),
        str(int(entry.get("max_output_tokens") or 0) or ""),
        ",".join(kind for kind, flag in MEDIA.items() if entry.get(flag)),
        entry.get("deprecation_date", ""),
        price(entry),
        *long_prompts(entry),
    ]


def main(wheel: Path) -> None:
    catalogue: dict[str, Entry] = json.loads(ZipFile(wheel).read(CATALOGUE))
    rows = filter(None, (row(key, entry) for key, entry in catalogue.items()))
    unique = {(fields[0], fields[1]): fields for fields in rows}
    print(f"# Made on {datetime.now(UTC).date()} by the script `update`.")
    print(f"# The figures are from LiteLLM {wheel.name.split('-')[1]} (MIT, Berri AI),")
    print("# https://github.com/BerriAI/litellm")
    print("# A price is US dollars per million tokens: input, cached, cache write, output.")
    print("# " + "\t".join(COLUMNS))
    for _, fields in sorted(unique.items()):
        print("\t".join(fields).rstrip("\t"))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
