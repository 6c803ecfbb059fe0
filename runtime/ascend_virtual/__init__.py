"""The virtual NPU: an `npu` torch device backed by host memory. Never loaded on real hardware."""
