// A browser that follows a link sends only its cookie. This asks for the page again, with the key.
// It blocks, so that the page is parsed, scrolled and focused as if it had come at once.

const request = new XMLHttpRequest();
request.open("GET", location.href, false);
request.setRequestHeader("Remit-Key", localStorage.remitKey ?? "none");
request.send();
history.replaceState(null, "", request.responseURL + location.hash);
const isPage = request.getResponseHeader("Content-Type")?.startsWith("text/html");
// Anything else may hold an agent's text, which must not be read as markup.
document.write(isPage ? request.responseText : "<plaintext>" + request.responseText);
