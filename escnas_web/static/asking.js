// Calls the API as the signed-in user. A refusal is thrown with the server's own words.
export async function ask(address, method = "GET", body = undefined) {
  const headers = { "X-CSRFToken": document.querySelector("[name=csrfmiddlewaretoken]").value };
  if (body && !(body instanceof FormData)) [headers["Content-Type"], body] = ["application/json", JSON.stringify(body)];
  const response = await fetch(address, { method, headers, body });
  const answer = await response.json().catch(() => ({ detail: `The server answered ${response.status}.` }));
  if (!response.ok) throw new Error(Object.values(answer).flat().join(" "));
  return answer;
}

export function say(text, isError = false) {
  const said = document.getElementById("said");
  said.textContent = text;
  said.classList.toggle("refused", isError);
}
