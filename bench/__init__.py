"""The speed matrix: `python -m bench --help`. Linux only, since it reads /proc."""
