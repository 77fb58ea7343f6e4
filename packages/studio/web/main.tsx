import { render } from "preact";
import { installBidiEscaping } from "./components/bidi.ts";
import { installDoubleClickGuard } from "./components/double-click.ts";
import { ErrorNotice } from "./components/notice.tsx";

installBidiEscaping();
installDoubleClickGuard();

// Preact owns every child of its container, and toasts and dialogs are also appended to the body.
const root = document.body.appendChild(document.createElement("div"));

// Importing the app fetches the current user with a top-level await, which can reject.
try {
  const { App } = await import("./app.tsx");
  render(<App />, root);
} catch (error) {
  render(
    <main class="standalone stack">
      <h1>Studio could not start</h1>
      <ErrorNotice error={error} retry={() => location.reload()} />
    </main>,
    root,
  );
}
