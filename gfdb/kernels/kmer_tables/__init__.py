"""The stages of the k-mer counter, and k-mer sets."""
