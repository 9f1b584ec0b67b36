"""What every admission webhook needs: reviews, HTTPS and a certificate."""
