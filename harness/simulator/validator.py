"""Rejection of invalid requests, unsupported features and invalid reasoning signatures."""

from __future__ import annotations

from .request import VendorError, VendorRequest
from .signatures import ReasoningSignature, parse_signature


class VendorRequestValidator:
    """Raises the vendor's errors for one request, unless `request.check` is False."""

    def __init__(self, request: VendorRequest, signature_issuer: int) -> None:
        self._request = request
        self._signature_issuer = signature_issuer

    def reject_request(
        self, message: str, code: str | None = None, param: str | None = None, status: int = 400
    ) -> None:
        """Raise `VendorError`. If validation is disabled, return, so the caller must be able to continue."""
        if self._request.check:
            raise VendorError(message, code, param, status)

    def accept_feature(self, feature: str, message: str, is_supported: bool = True, param: str | None = None) -> bool:
        """Return whether `feature` takes effect. Reject the request with `message` if it is unsupported or disabled."""
        if feature in self._request.ignored_features:
            return False
        if feature in self._request.rejected_features or not is_supported:
            self.reject_request(message, "unsupported_value" if param else None, param)
        return True

    def verify_signature(self, text: str, message: str, code: str | None = None) -> ReasoningSignature | None:
        """Decode a signature, and reject the request if it is empty, corrupt or issued by another vendor.

        Returns:
            The decoded signature, or None if it is invalid or no simulator issued it.
        """
        signature = parse_signature(text)
        if signature and signature.issuer != self._signature_issuer:
            self.reject_request(message, code)
            return None
        return signature
