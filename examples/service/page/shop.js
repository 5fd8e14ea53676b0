// The shop's two pages, and the tools that each of them gives the model.

const themeSelect = document.querySelector("#theme");

function defineTool(name, description, properties, run) {
  return { name, description, parameters: { type: "object", properties, required: Object.keys(properties) }, run };
}

const openPage = defineTool("open_page", "Open a page of the shop.", { page: { enum: ["orders", "settings"] } }, ({ page }) => {
  location.hash = page;
  return `The ${page} page is open.`;
});

const highlightOrder = defineTool("highlight_order", "Highlight an order.", { order: { type: "integer" } }, ({ order }) => {
  const rows = [...document.querySelectorAll("[data-order]")];
  const matches = rows.filter((row) => row.classList.toggle("highlighted", row.dataset.order === String(order)));
  if (!matches.length) throw new Error(`Order ${order} is not on the page.`);
  return `Order ${order} is highlighted.`;
});

const setTheme = defineTool("set_theme", "Set the colour theme.", { theme: { enum: ["light", "dark"] } }, ({ theme }) => {
  document.documentElement.style.colorScheme = themeSelect.value = theme;
  return `The theme is ${theme}.`;
});

const getPage = () => (location.hash === "#settings" ? "settings" : "orders");

export const listTools = () => [openPage, getPage() === "orders" ? highlightOrder : setTheme];

function renderPage() {
  for (const section of document.querySelectorAll("[data-page]")) section.hidden = section.dataset.page !== getPage();
  for (const link of document.querySelectorAll("nav a")) link.ariaCurrent = link.hash === `#${getPage()}` ? "page" : null;
  document.querySelector("#tools").textContent = listTools().map((tool) => tool.name).join(", ");
}

themeSelect.onchange = () => setTheme.run({ theme: themeSelect.value });
addEventListener("hashchange", renderPage);
renderPage();
