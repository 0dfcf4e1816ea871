// The system's Chromium. With SCREENSHOTS set to a folder, the tests leave pictures there.

import path from "node:path";
import { chromium } from "playwright-core";

/** A page that ends with the test `t`. */
export async function newPage(t, options = {}) {
  const browser = await chromium.launch({
    executablePath: process.env.CHROMIUM ?? "/usr/bin/chromium",
  });
  const page = await browser.newPage({ viewport: { width: 1200, height: 800 }, ...options });
  t.after(async () => {
    if (!t.passed) await photograph(page, `last ${t.name}`);
    await browser.close();
  });
  return page;
}

export async function photograph(page, name) {
  if (process.env.SCREENSHOTS)
    await page.screenshot({ path: path.join(process.env.SCREENSHOTS, `${name}.png`) });
}
