"""w2v-BERT 2.0."""
