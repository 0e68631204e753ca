"""The part of the benchmark that counts instructions in a guest."""
