import { createRoot } from "react-dom/client";
import { App } from "./app.tsx";
import { restoreTheme } from "./frame/theme.ts";

restoreTheme();
const root = document.getElementById("root");
if (root) createRoot(root).render(<App />);
