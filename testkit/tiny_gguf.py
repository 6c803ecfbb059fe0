"""Writes a small random Llama for llama.cpp. Run it as a script, where the `gguf` package is installed."""

import itertools
import sys

import gguf
import numpy as np

WIDTH, HIDDEN, LAYERS, HEADS = 64, 128, 2, 2
# The server's four slots share this, and here each byte of a prompt is a token.
CONTEXT = 16384
SPECIAL = ("<unk>", "<s>", "</s>")
TEMPLATE = "{% for m in messages %}{{ m['role'] }}: {{ m['content'] }}\n{% endfor %}assistant: "


def write(path):
    words = [f"▁{first}{second}" for first, second in itertools.product("bdfgklmnprst", "aeiou")]
    tokens = [*SPECIAL, *(f"<0x{byte:02X}>" for byte in range(256)), "▁", *words]
    kinds = [gguf.TokenType.UNKNOWN, *[gguf.TokenType.CONTROL] * 2, *[gguf.TokenType.BYTE] * 256]
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_context_length(CONTEXT)
    writer.add_embedding_length(WIDTH)
    writer.add_feed_forward_length(HIDDEN)
    writer.add_block_count(LAYERS)
    writer.add_head_count(HEADS)
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_tokenizer_model("llama")
    writer.add_token_list(tokens)
    writer.add_token_types(kinds + [gguf.TokenType.NORMAL] * (len(tokens) - len(kinds)))
    writer.add_chat_template(TEMPLATE)

    rng = np.random.default_rng(0)

    def weights(rows, columns, scale=0.1):
        return (rng.standard_normal((rows, columns)) * scale).astype(np.float32)

    # One constant channel keeps the model from writing bytes that are no text, as a trained one would not.
    embedding, output = weights(len(tokens), WIDTH, 1), weights(len(tokens), WIDTH, 0.3)
    embedding[:, 0], output[:, 0] = 8, 0
    for byte in (*range(32), *range(127, 256)):
        output[len(SPECIAL) + byte, 0] = -20
    tensors = {"token_embd": embedding, "output": output, "output_norm": np.ones(WIDTH, np.float32)}
    for layer in range(LAYERS):
        parts = {f"attn_{name}": weights(WIDTH, WIDTH) for name in ("q", "k", "v", "output")}
        parts |= {"ffn_gate": weights(HIDDEN, WIDTH), "ffn_up": weights(HIDDEN, WIDTH)}
        parts |= {"ffn_down": weights(WIDTH, HIDDEN)}
        parts |= {name: np.ones(WIDTH, np.float32) for name in ("attn_norm", "ffn_norm")}
        tensors |= {f"blk.{layer}.{name}": tensor for name, tensor in parts.items()}
    for name, tensor in tensors.items():
        writer.add_tensor(f"{name}.weight", tensor)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    write(sys.argv[1])
