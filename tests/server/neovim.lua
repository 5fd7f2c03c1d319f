-- Runs once the file is open: apply the code action whose title holds $ACTION, and save.
local function await(what, condition)
  assert(vim.wait(60000, condition, 20), "gave up waiting for " .. what)
end

local function drive()
  await("a diagnostic", function() return #vim.diagnostic.get(0) > 0 end)
  local found = vim.diagnostic.get(0)[1]
  local underlined = vim.api.nvim_buf_get_text(0, found.lnum, found.col, found.end_lnum, found.end_col, {})
  io.stdout:write(found.code, " ", table.concat(underlined, "\n"))

  vim.api.nvim_win_set_cursor(0, { found.lnum + 1, found.col })
  vim.lsp.buf.code_action({
    apply = true,
    filter = function(action) return action.title:find(vim.env.ACTION, 1, true) ~= nil end,
  })
  await("the diagnostic to go", function()
    return vim.bo.modified and #vim.diagnostic.get(0) == 0
  end)
  vim.cmd("write")
end

local succeeded, problem = pcall(drive)
io.stderr:write(succeeded and "" or problem)
vim.cmd(succeeded and "quitall" or "cquit")
