"""The people's side: pages, the /v1 API, sign-in and consent."""
