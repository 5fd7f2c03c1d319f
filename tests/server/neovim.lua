-- Runs once the file is open, and prints what it sees. $ACTION is "look", or a part of a title.
local function await(what, condition)
  assert(vim.wait(60000, condition, 20), "gave up waiting for " .. what)
end

local function look()
  local function lens()
    local marks = vim.api.nvim_buf_get_extmarks(0, -1, 0, -1, { details = true })
    return vim.iter(marks):find(function(mark) return mark[4].virt_lines end)
  end
  await("a code lens", function()
    vim.cmd("redraw!")
    return lens() ~= nil
  end)
  local _, row, _, details = unpack(lens())
  local pieces = vim.iter(details.virt_lines[1]):map(function(piece) return piece[1] end)
  io.stdout:write(row + 1, " ", vim.trim(pieces:join("")), "\n")

  vim.fn.search("step")
  vim.cmd("normal K")
  await("the hover", function() return vim.b.lsp_floating_preview ~= nil end)
  local hover = vim.api.nvim_win_get_buf(vim.b.lsp_floating_preview)
  io.stdout:write(table.concat(vim.api.nvim_buf_get_lines(hover, 0, -1, true), "\n"))
end

local function apply_and_save()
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

local succeeded, problem = pcall(vim.env.ACTION == "look" and look or apply_and_save)
io.stderr:write(succeeded and "" or problem)
vim.cmd(succeeded and "quitall" or "cquit")
