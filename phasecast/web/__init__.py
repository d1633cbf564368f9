"""The dashboard and HTML reports. Python builds view models; the `static` scripts render them."""
