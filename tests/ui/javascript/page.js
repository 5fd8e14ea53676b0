// A Playwright page in headless Chromium. Its context is new, and the browser is shared.

import { chromium } from "playwright-core";

let browser;

export async function create({ executablePath }) {
  browser ??= await chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] });
  const page = await browser.newPage({ viewport: { width: 1000, height: 640 } });
  page.setDefaultTimeout(60_000);
  return page;
}
