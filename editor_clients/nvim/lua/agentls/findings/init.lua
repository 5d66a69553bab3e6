--- The findings of the workspace's latest review, as diagnostics.
local code_actions = require("agentls.findings.code_actions")
local daemon = require("agentls.daemon")
local documents = require("agentls.editor.documents")
local latest = require("agentls.findings.latest")
local panel = require("agentls.chat.panel")
local sessions = require("agentls.sessions")
local signal = require("agentls.signal")
local task = require("agentls.task")
local text = require("agentls.text")
local ui = require("agentls.ui")
local view = require("agentls.chat.view")

local api = vim.api
local M = {}

local namespace = api.nvim_create_namespace("agentls.findings")
local SEVERITIES = { error = vim.diagnostic.severity.ERROR, warning = vim.diagnostic.severity.WARN }

local watched ---@type string? the workspace
local marked = {} ---@type table<integer, table[]> the open findings of each buffer
local list_id ---@type integer?

--- The open findings on some lines of a buffer, or on the entry under the cursor in their quickfix list.
function M.at(buffer, first, last)
  if vim.bo[buffer].buftype == "quickfix" and vim.fn.getqflist({ id = 0 }).id == list_id then
    return vim.list_slice(latest.open(), first, last)
  end
  return vim.tbl_filter(function(finding)
    return finding.startLine <= last and first <= finding.endLine
  end, marked[buffer] or {})
end

local function diagnostic(buffer, finding)
  local function line(number)
    return api.nvim_buf_get_lines(buffer, number - 1, number, false)[1] or ""
  end
  return {
    lnum = finding.startLine - 1,
    col = #line(finding.startLine):match("^%s*"),
    end_lnum = finding.endLine - 1,
    end_col = #line(finding.endLine),
    severity = SEVERITIES[finding.severity] or vim.diagnostic.severity.INFO,
    message = vim.trim(finding.title .. "\n" .. finding.body),
    source = "agentls",
    code = finding.number,
  }
end

local function entries()
  return vim.tbl_map(function(finding)
    local kind = finding.severity:sub(1, 1):upper()
    return { filename = finding.path, lnum = finding.startLine, type = kind, nr = finding.number, text = finding.title }
  end, latest.open())
end

local function draw()
  local before = marked
  marked = {}
  for _, finding in ipairs(latest.open()) do
    local buffer = documents.buffer_of(finding.path)
      or not documents.is_uri(finding.path) and vim.fn.bufadd(finding.path)
    if buffer then
      marked[buffer] = vim.list_extend(marked[buffer] or {}, { finding })
    end
  end
  for buffer in pairs(before) do
    if not marked[buffer] and api.nvim_buf_is_valid(buffer) then
      vim.diagnostic.reset(namespace, buffer)
      code_actions.detach(buffer)
    end
  end
  for buffer, findings in pairs(marked) do
    local diagnostics = vim.tbl_map(function(finding)
      return diagnostic(buffer, finding)
    end, findings)
    -- Typing in the prompt is Insert mode too, and would hold them back until the user has typed in their file.
    local options = buffer ~= api.nvim_get_current_buf() and { update_in_insert = true } or nil
    vim.diagnostic.set(namespace, buffer, diagnostics, options)
    code_actions.attach(buffer)
  end
  if list_id and vim.fn.getqflist({ id = list_id }).id == list_id then
    vim.fn.setqflist({}, "r", { id = list_id, items = entries() })
  end
  signal.emit("changed")
end

--- The params that name some findings; with none given, all that are open.
local function chosen(findings)
  local review = latest.review or task.fail("There is no review yet. :Agent /review makes one.")
  local numbers = findings and vim.tbl_map(function(finding)
    return finding.number
  end, findings)
  return { sessionId = review.sessionId, reviewId = review.id, numbers = numbers }
end

--- The fix is made in the review's session, which knows what was reviewed.
function M.fix(findings)
  local params = chosen(findings)
  if (sessions.resume_latest() or {}).id ~= params.sessionId then
    sessions.switch_to(params.sessionId)
  end
  daemon.call("finding.fix", params)
  panel.open()
  view.scroll_to_end()
end

function M.dismiss(findings)
  daemon.call("finding.dismiss", chosen(findings))
end

local function list()
  if not latest.open()[1] then
    return ui.info(
      latest.review and "The review has no open findings." or "There is no review. :Agent /review makes one."
    )
  end
  vim.cmd.stopinsert() -- `/findings` is sent from Insert mode
  api.nvim_set_current_win(ui.file_window() or 0)
  if vim.fn.getqflist({ id = 0 }).id ~= list_id then
    vim.fn.setqflist({}, " ", { title = "Agent findings", items = entries() })
    list_id = vim.fn.getqflist({ id = 0 }).id
  end
  vim.cmd("belowright copen " .. math.min(#latest.open(), 10))
end

--- `:AgentFindings`
function M.command(given)
  local run = ({ [""] = list, fix = M.fix, dismiss = M.dismiss })[vim.trim(given)] or task.fail("Say fix or dismiss.")
  sessions.resume_latest()
  latest.review = daemon.call("review.get", { workspace = sessions.workspace() }).review
  draw()
  run()
end

local function offers(buffer, first, last)
  local offered, here = {}, M.at(buffer, first, last)
  for _, finding in ipairs(here) do
    table.insert(offered, { "Fix: " .. text.brief(finding.title, 70), M.fix, { finding } })
    table.insert(offered, { "Dismiss: " .. text.brief(finding.title, 70), M.dismiss, { finding } })
  end
  offered[#offered + 1] = here[1] and latest.open()[2] and { ("Fix all %d findings"):format(#latest.open()), M.fix }
    or nil
  return offered
end

local function watch()
  watched, latest.review = sessions.workspace(), nil
  draw()
  task.background(daemon.call, "review.watch", { workspace = watched })
end

function M.start()
  code_actions.offers = offers
  daemon.listen("review.changed", function(params)
    if params.workspace == watched then
      latest.review = params.review
      draw()
    end
  end)
  signal.on("connected", watch)
  signal.on("switched", function()
    return watched ~= sessions.workspace() and watch()
  end)
  api.nvim_create_autocmd("BufReadPost", { -- only now are the columns known
    group = api.nvim_create_augroup("agentls.findings", {}),
    callback = function()
      if next(marked) then
        vim.schedule(draw)
      end
    end,
  })
end

return M
