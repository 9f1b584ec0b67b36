"""This package holds what every admission webhook needs: reviews, HTTPS and a certificate."""
