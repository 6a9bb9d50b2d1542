"""From long recordings, with a loose transcript or none, to rows to train on."""
