// The browser's upload secret, and the checks on files before they are sent.
import { getUploadTarget } from "./scan_list.js";

const SECRET_STORAGE_KEY = "limewood-upload-secret";
const SECRET_BYTE_COUNT = 32;
const STUDY_FILE_PATTERN = /\.x3p$|^truth\.csv$|^study\.toml$/i;

// The secret identifies this browser's uploads on the server. Only pages of this origin can read it.
function getSecret() {
  const bytes = crypto.getRandomValues(new Uint8Array(SECRET_BYTE_COUNT));
  const secret = Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join("");
  try {
    return (localStorage[SECRET_STORAGE_KEY] ??= secret);
  } catch {
    return secret; // Storage is disabled, so this page's uploads cannot be reopened.
  }
}

// As a bound input, the secret is in the session's first message.
class SecretBinding extends Shiny.InputBinding {
  find(scope) {
    return $(scope).find("#upload_secret");
  }

  getValue() {
    return getSecret();
  }
}
Shiny.inputBindings.register(new SecretBinding(), "limewood.uploadSecret");

function setFiles(input, files) {
  const transfer = new DataTransfer();
  for (const file of files) transfer.items.add(file);
  input.files = transfer.files;
}

// Shiny sends only a file's name, so the name has to carry the relative path or the target in the list.
function renameFiles(input) {
  const files = [...input.files];
  if (input.closest(".targeted-upload")) {
    setFiles(input, files.map((file) => new File([file], `${getUploadTarget()}/${file.name}`)));
  } else if (input.webkitdirectory) {
    const studyFiles = files.filter(({ name }) => STUDY_FILE_PATTERN.test(name));
    const renamed = studyFiles.map((file) => new File([file], file.webkitRelativePath || file.name));
    setFiles(input, renamed.length ? renamed : [new File([], "nothing")]); // The server reports an empty selection.
  }
}

function getSizeError(input) {
  const sizes = [...input.files].map((file) => file.size);
  const { maxBytes, sizeError } = document.querySelector("main").dataset;
  if (sizes.some((size) => size > Number(maxBytes))) return sizeError;
  const remainingBytes = input.closest(".tab-pane").querySelector("[data-remaining-bytes]")?.dataset.remainingBytes;
  const exceedsLimit = sizes.reduce((sum, size) => sum + size, 0) > Number(remainingBytes);
  return exceedsLimit ? "This would exceed the limit under “Your uploads”. Remove or discard some uploads first." : "";
}

$(document).on("shiny:bound", ".directory input[type=file]", ({ target }) => (target.webkitdirectory = true));

document.addEventListener(
  "change",
  (event) => {
    const { target: input } = event;
    if (input.type !== "file") return;
    renameFiles(input);
    const container = input.closest(".shiny-input-container");
    container.querySelector(".error-message")?.remove();
    const error = getSizeError(input);
    if (!error) return;
    event.stopPropagation();
    input.value = "";
    $("<p class='error-message' role='alert'>").text(error).appendTo(container);
  },
  true,
);
